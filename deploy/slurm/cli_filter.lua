-- Hands each srun of a job over to rankwise. Where rankwise is not installed, this does nothing.
-- In a cli_filter.lua of the site's own, it goes after the functions and before any last `return`.
do
    local function succeed() return slurm.SUCCESS end
    local post_submit = slurm_cli_post_submit or succeed
    slurm_cli_setup_defaults = slurm_cli_setup_defaults or succeed
    slurm_cli_pre_submit = slurm_cli_pre_submit or succeed

    -- Tells rankwise the number of the step.
    function slurm_cli_post_submit(offset, job_id, step_id)
        local file = io.open(os.getenv("RANKWISE_STEP_FILE") or "", "r+")
        if file then
            file:seek("end")
            file:write(string.format("%.0f\n", step_id))
            file:close()
        end
        return post_submit(offset, job_id, step_id)
    end

    local take_over = package.loadlib("/usr/lib/rankwise/librankwise.so", "rankwise_take_over")
    if take_over then take_over() end
end
